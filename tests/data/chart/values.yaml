global:
  tolerations: []
configuration:
  jobDeployment:
    tolerations: []
  # For pods that the application starts at run time.
  dataServiceRouteDeployment:
    tolerations: []
