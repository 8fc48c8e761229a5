a host port can be held once on a node:
  nodes: {a: {}}
  running: [{nodeName: a, ports: [{containerPort: 8080, hostPort: 80}]}]
  pod: {ports: [{containerPort: 9090, hostPort: 80}]}
  fits: []
  message: 1 node(s) didn't have free ports for the requested pod ports

container ports alone never clash:
  nodes: {a: {}}
  running: [{nodeName: a, ports: [{containerPort: 80}]}]
  pod: {ports: [{containerPort: 80}]}
  fits: [a]

the same port under another protocol is free, and TCP is the default:
  nodes: {a: {}, b: {}}
  running:
    - {nodeName: a, ports: [{containerPort: 53, hostPort: 53, protocol: UDP}]}
    - {nodeName: b, ports: [{containerPort: 53, hostPort: 53, protocol: TCP}]}
  pod: {ports: [{containerPort: 53, hostPort: 53}]}
  fits: [a]

a port on one address clashes with that address and with 0.0.0.0:
  nodes: {a: {}, b: {}, c: {}}
  running:
    - {nodeName: a, ports: [{containerPort: 80, hostPort: 80, hostIP: 10.0.0.1}]}
    - {nodeName: b, ports: [{containerPort: 80, hostPort: 80, hostIP: 10.0.0.2}]}
    - {nodeName: c, ports: [{containerPort: 80, hostPort: 80}]}
  pod: {ports: [{containerPort: 80, hostPort: 80, hostIP: 10.0.0.1}]}
  fits: [b]

a port with no address clashes with every address:
  nodes: {a: {}, b: {}}
  running: [{nodeName: a, ports: [{containerPort: 80, hostPort: 80, hostIP: 10.0.0.1}]}]
  pod: {ports: [{containerPort: 80, hostPort: 80}]}
  fits: [b]

on the host's network a container port is a host port:
  nodes: {a: {}, b: {}}
  running: [{nodeName: a, ports: [{containerPort: 80, hostPort: 80}]}]
  pod: {ports: [{containerPort: 80}], spec: {hostNetwork: true}}
  fits: [b]

a sidecar holds its port, and another init container does not:
  nodes: {a: {}, b: {}}
  running:
    - nodeName: a
      spec: {initContainers: [{name: i, image: i, restartPolicy: Always, ports: [{containerPort: 80, hostPort: 80}]}]}
    - nodeName: b
      spec: {initContainers: [{name: i, image: i, ports: [{containerPort: 80, hostPort: 80}]}]}
  pod: {ports: [{containerPort: 80, hostPort: 80}]}
  fits: [b]

a terminating pod holds its port, and a finished one does not:
  nodes: {a: {}, b: {}}
  running:
    - {nodeName: a, terminating: true, ports: [{containerPort: 80, hostPort: 80}]}
    - {nodeName: b, phase: Succeeded, ports: [{containerPort: 80, hostPort: 80}]}
  pod: {ports: [{containerPort: 80, hostPort: 80}]}
  fits: [b]
