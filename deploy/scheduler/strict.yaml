# Berth decides: the best tier wins for as long as it has room.
# docs/extender.md derives the weight.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# Nodes are sampled before any extender sees them, and a sample can miss the best tier.
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://127.0.0.1:8888
    prioritizeVerb: best
    weight: 151
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 1s
