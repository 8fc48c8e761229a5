a volume's zone label keeps the pod in that zone:
  nodes: {a: {labels: {topology.kubernetes.io/zone: z}}}
  volumes: {data: {labels: {topology.kubernetes.io/zone: x}}}
  pod: {claims: [data]}
  fits: []
  message: 1 node(s) had no available volume zone

two underscores join the zones of a regional volume:
  nodes:
    a: {labels: {topology.kubernetes.io/zone: w}}
    b: {labels: {topology.kubernetes.io/zone: x}}
    c: {labels: {topology.kubernetes.io/zone: z}}
  volumes: {data: {labels: {topology.kubernetes.io/zone: w__z}}}
  pod: {claims: [data]}
  fits: [a, c]

a node with no zone or region passes, and one with only a region does not:
  nodes: {a: {}, b: {labels: {topology.kubernetes.io/region: r}}}
  volumes: {data: {labels: {topology.kubernetes.io/zone: x}}}
  pod: {claims: [data]}
  fits: [a]

a volume's region must match as well as its zone:
  nodes:
    a: {labels: {topology.kubernetes.io/zone: x, topology.kubernetes.io/region: r}}
    b: {labels: {topology.kubernetes.io/zone: x, topology.kubernetes.io/region: s}}
  volumes: {data: {labels: {topology.kubernetes.io/zone: x, topology.kubernetes.io/region: r}}}
  pod: {claims: [data]}
  fits: [a]

a volume's beta label is met by the current one, unless the node has the beta label too:
  nodes:
    a: {labels: {topology.kubernetes.io/zone: x}}
    b: {labels: {topology.kubernetes.io/zone: x, failure-domain.beta.kubernetes.io/zone: z}}
  volumes: {data: {labels: {failure-domain.beta.kubernetes.io/zone: x}}}
  pod: {claims: [data]}
  fits: [a]

a volume's current label is not met by the beta one:
  nodes: {a: {labels: {topology.kubernetes.io/zone: x}}, b: {labels: {failure-domain.beta.kubernetes.io/zone: x}}}
  volumes: {data: {labels: {topology.kubernetes.io/zone: x}}}
  pod: {claims: [data]}
  fits: [a]

a zone label with an empty part is ignored:
  nodes: {a: {labels: {topology.kubernetes.io/zone: z}}}
  volumes: {data: {labels: {topology.kubernetes.io/zone: w____x}}}
  pod: {claims: [data]}
  fits: [a]
