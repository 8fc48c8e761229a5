apiVersion: v2
name: berth
description: Where a Kubernetes workload can land, why not, and what a taint or drain would do
type: application
version: 0.1.0
appVersion: 0.1.0
