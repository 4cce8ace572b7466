apiVersion: v1
data:
  records: |
    {"bundle":"billing-and-invoicing-for-every-customer-of-the-northern-data-centre","namespace":"billing","path":".","account":"fleet-default","origin":"agent/cluster-one","keys":{"labels":["team"]}}
    {"bundle":"mail","namespace":"mail","path":".","account":"fleet-default","origin":"agent/cluster-one","keys":{"labels":["team"]}}
  repo: fleet-agent
  version: '1'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: fleetns
    fleetns.io/ledger: 'true'
  name: fleetns-ledger-fleet-agent-1f30d305-0
  namespace: cattle-fleet-system
---
apiVersion: v1
data:
  records: |
    {"bundle":"monitoring","namespace":"monitoring","path":"monitoring","account":"fleet-default","origin":"run","keys":{"labels":["team"]}}
  repo: platform-services-for-every-cluster-in-the-northern-data-centre
  version: '1'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: fleetns
    fleetns.io/ledger: 'true'
  name: fleetns-ledger-platform-services-for-every-cluster-in-t-bc6b8792-0
  namespace: cattle-fleet-system
---
apiVersion: v1
data:
  records: |
    {"bundle":"shop-archive","namespace":"archive","path":"archive","account":"fleet-default","keepResources":true,"keys":{"labels":["retention"]}}
    {"bundle":"shop-search","namespace":"search","path":"search","account":"fleet-default","keys":{"labels":["team"]},"dropped":{"labels":{"pod-security.kubernetes.io/warn":1798275919}},"displaced":{"labels":{"pod-security.kubernetes.io/warn":"baseline"}},"uid":"e54c1bd5-9bf8-4070-95d7-92b74165ca7a"}
    {"bundle":"shop-web","namespace":"web","path":"web","account":"web-team","keys":{"annotations":["example.com/owner"],"labels":["pod-security.kubernetes.io/enforce","team"]},"dropped":{"annotations":{"example.com/note":1798275919},"labels":{"canary":1798275919}},"displaced":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}},"uid":"fa259d00-8d2b-4c17-b8f1-13cfb416ce65","enforced":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}
  repo: shop
  version: '1'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: fleetns
    fleetns.io/ledger: 'true'
  name: fleetns-ledger-shop-8d9001d3-0
  namespace: cattle-fleet-system
