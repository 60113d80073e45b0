# Dask's security settings. Each pod mounts them beside its own key from the secret dtmpm-tls.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dtmpm-dask
data:
  dask.yaml: |
    distributed:
      comm:
        require-encryption: true
        tls:
          ca-file: /etc/dtmpm/ca.pem
          scheduler: {cert: /etc/dtmpm/role.pem, key: /etc/dtmpm/role.key}
          worker: {cert: /etc/dtmpm/role.pem, key: /etc/dtmpm/role.key}
          client: {cert: /etc/dtmpm/role.pem, key: /etc/dtmpm/role.key}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dtmpm
spec:
  podSelector:
    matchLabels: {app: dtmpm}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: dtmpm}
