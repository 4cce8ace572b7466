apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-agent
spec:
  template:
    spec:
      containers:
        - name: fleet-agent
        - name: fleetns
          resources:
            requests: {memory: 144Mi}
            limits: {memory: 240Mi}
          volumeMounts:
            - {name: fleetns-shield, mountPath: /etc/fleetns-shield, readOnly: true}
      volumes:
        - name: fleetns-shield
          secret: {secretName: fleetns-shield, optional: true}
