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
          env:
            - {name: FLEETNS_KEY_DIR, value: /run/fleetns}
          volumeMounts:
            - {name: fleetns-key, mountPath: /run/fleetns}
      volumes:
        - name: fleetns-key
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
