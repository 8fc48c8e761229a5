# Berth nudges: its priorities count as much as the scheduler's own NodeAffinity score.
# docs/extender.md derives the weight.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
extenders:
  - urlPrefix: http://127.0.0.1:8888
    prioritizeVerb: prioritize
    weight: 2
    nodeCacheCapable: true
    ignorable: true
    httpTimeout: 1s
