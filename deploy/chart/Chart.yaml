apiVersion: v2
name: berth
description: Where a Kubernetes workload can land, why not, and what a taint or drain would do
type: application
version: 0.2.0
appVersion: 0.2.0
