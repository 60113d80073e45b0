apiVersion: v1
kind: Service
metadata:
  name: dtmpm-scheduler
spec:
  selector: {app: dtmpm, role: scheduler}
  ports:
    - {name: tls, port: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dtmpm-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate} # Two schedulers behind one service would split the workers.
  selector:
    matchLabels: {app: dtmpm, role: scheduler}
  template:
    metadata:
      labels: {app: dtmpm, role: scheduler}
    spec:
      containers:
        - name: scheduler
          image: dtmpm
          args: [start.sh, scheduler, --port, "8786"]
          env:
            - {name: DASK_CONFIG, value: /etc/dtmpm/dask.yaml}
            - {name: LISTEN, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/dtmpm, readOnly: true}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: dtmpm-dask}
              - secret:
                  name: dtmpm-tls
                  items:
                    - {key: ca.pem, path: ca.pem}
                    - {key: scheduler.pem, path: role.pem}
                    - {key: scheduler.key, path: role.key}
