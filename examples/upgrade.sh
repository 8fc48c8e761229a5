#!/bin/sh
# Replace the nodes of pool general. Berth reads this file and runs none of it.
set -e
berth add 2 --like gen-a
kubectl cordon gen-a gen-b gen-c
kubectl drain gen-a --ignore-daemonsets
kubectl drain gen-b --ignore-daemonsets
kubectl drain gen-c --ignore-daemonsets
kubectl delete node gen-a gen-b gen-c
