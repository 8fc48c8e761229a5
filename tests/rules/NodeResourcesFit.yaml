a request may take exactly what is left:
  nodes: {a: {}, b: {}}
  running: [{nodeName: a, requests: {cpu: "3"}}, {nodeName: b, requests: {cpu: 3001m}}]
  pod: {requests: {cpu: "1"}}
  fits: [a]

every resource that a node lacks is named:
  nodes: {a: {}}
  pod: {requests: {cpu: "5", memory: 17Gi}}
  fits: []
  message: 1 Insufficient cpu, 1 Insufficient memory

a pod with no requests fits a node that is overcommitted:
  nodes: {a: {}}
  running: [{nodeName: a, requests: {cpu: "9"}}]
  fits: [a]

a resource that the pod does not request may be overcommitted:
  nodes: {a: {}}
  running: [{nodeName: a, requests: {cpu: "9"}}]
  pod: {requests: {memory: 1Gi}}
  fits: [a]

every pod counts against the node's number of pods:
  nodes: {a: {allocatable: {pods: "1"}}}
  running: [{nodeName: a}]
  fits: []
  message: 1 Too many pods

a terminating pod keeps its room, and a finished one gives it up:
  nodes: {a: {}, b: {}, c: {}}
  running:
    - {nodeName: a, terminating: true, requests: {cpu: "4"}}
    - {nodeName: b, phase: Succeeded, requests: {cpu: "4"}}
    - {nodeName: c, phase: Failed, requests: {cpu: "4"}}
  pod: {requests: {cpu: "1"}}
  fits: [b, c]

a limit with no request is the request:
  nodes: {a: {}, b: {allocatable: {cpu: "5"}}}
  pod: {spec: {containers: [{name: c, image: i, resources: {limits: {cpu: "5"}}}]}}
  fits: [b]

a limit above the request does not count:
  nodes: {a: {}}
  pod: {spec: {containers: [{name: c, image: i, resources: {requests: {cpu: "1"}, limits: {cpu: "5"}}}]}}
  fits: [a]

containers add up:
  nodes: {a: {}, b: {allocatable: {cpu: "5"}}}
  pod:
    spec:
      containers:
        - {name: c1, image: i, resources: {requests: {cpu: "2"}}}
        - {name: c2, image: i, resources: {requests: {cpu: "3"}}}
  fits: [b]

an init container counts only where it asks for more than the containers:
  nodes: {a: {}, b: {allocatable: {cpu: "3"}}}
  pod: {requests: {cpu: "3"}, spec: {initContainers: [{name: i, image: i, resources: {requests: {cpu: "4"}}}]}}
  fits: [a]

a sidecar adds to the containers and to the init containers after it:
  nodes: {a: {}, b: {allocatable: {cpu: "5"}}}
  pod:
    requests: {cpu: "1"}
    spec:
      initContainers:
        - {name: sidecar, image: i, restartPolicy: Always, resources: {requests: {cpu: "2"}}}
        - {name: later, image: i, resources: {requests: {cpu: "3"}}}
  fits: [b]

the pod's own requests take the place of its containers':
  nodes: {a: {}, b: {allocatable: {cpu: "5"}}}
  pod: {requests: {cpu: "1"}, spec: {resources: {requests: {cpu: "5"}}}}
  fits: [b]

a RuntimeClass adds its overhead:
  nodes: {a: {}, b: {allocatable: {cpu: 4750m}}}
  pod: {requests: {cpu: "4"}, spec: {runtimeClassName: sandbox}}
  fits: [b]

a LimitRange gives a container the requests that it lacks:
  nodes: {a: {allocatable: {cpu: 699m}}, b: {allocatable: {cpu: 700m}}}
  pod: {namespace: team-b}
  fits: [b]

a node that does not list a device has none:
  nodes: {a: {}, b: {allocatable: {example.com/gpu: "1"}}}
  running: [{nodeName: b, spec: {containers: [{name: c, image: i, resources: {limits: {example.com/gpu: "1"}}}]}}]
  pod: {spec: {containers: [{name: c, image: i, resources: {limits: {example.com/gpu: "1"}}}]}}
  fits: []
  message: 2 Insufficient example.com/gpu

a request for no device fits a node with none:
  nodes: {a: {}}
  pod: {spec: {containers: [{name: c, image: i, resources: {limits: {example.com/gpu: "0"}}}]}}
  fits: [a]

a fraction of a millicore is rounded up:
  nodes: {a: {}, b: {allocatable: {cpu: 4001m}}}
  pod: {requests: {cpu: "4.0001"}}
  fits: [b]
