# A stand-in for the Fleet agent's Deployment: its names, account, user and volumes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-agent
  namespace: cattle-fleet-system
spec:
  selector:
    matchLabels: {app: fleet-agent}
  template:
    metadata:
      labels: {app: fleet-agent}
    spec:
      serviceAccountName: fleet-agent
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
      containers:
        - name: fleet-agent
          image: registry.example.com/fleet-agent
          command: [fleetagent]
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: kube, mountPath: /.kube}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: kube, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
