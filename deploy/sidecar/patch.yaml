apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-agent
spec:
  template:
    spec:
      containers:
        - name: fleet-agent # Named so that it stays the first, and the default of `kubectl logs`.
        - name: fleetns
          image: fleetns
          args: [run, --config=/etc/fleetns, "--listen=:8090", --log-format=json]
          startupProbe:
            httpGet: {path: /healthz, port: 8090}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 8090}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8090}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 25m, memory: 96Mi}
            limits: {memory: 192Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: fleetns-config, mountPath: /etc/fleetns, readOnly: true}
            - {name: fleetns-tmp, mountPath: /tmp}
      volumes:
        # Optional, so that Fleet's pod starts without it.
        - name: fleetns-config
          configMap: {name: fleetns-config, optional: true}
        - name: fleetns-tmp
          emptyDir: {sizeLimit: 1Gi}
