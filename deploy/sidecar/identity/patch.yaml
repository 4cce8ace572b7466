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
          args: [run, --config=/etc/fleetns, "--listen=0.0.0.0:8090", --log-format=json, --identity=fleetns]
          env:
            - {name: FLEETNS_KEY_DIR, value: /run/fleetns}
          volumeMounts:
            - {name: fleetns-key, mountPath: /run/fleetns}
      volumes:
        - name: fleetns-key
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
