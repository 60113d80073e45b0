apiVersion: batch/v1
kind: CronJob
metadata:
  name: dtmpm-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules: # Status 2 means bad input, which another try will not cure.
          - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
      template:
        metadata:
          labels: {app: dtmpm, role: job}
        spec:
          restartPolicy: Never
          containers:
            - name: job
              image: dtmpm
              args:
                - sh
                - -euc
                - |
                  run="$ROOT/runs/$JOB"
                  dtmpm fit "$ROOT/store" --out "$run" --resume --scheduler "$SCHEDULER"
                  dtmpm export "$run" --out "$ROOT/labels/$JOB.parquet" --overwrite --scheduler "$SCHEDULER"
              env:
                - {name: DASK_CONFIG, value: /etc/dtmpm/dask.yaml}
                - {name: SCHEDULER, value: "tls://dtmpm-scheduler:8786"}
                - {name: ROOT, value: "s3://my-bucket/dtmpm"}
                - name: JOB # The same for every try of one night's job.
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
              envFrom:
                - secretRef: {name: dtmpm-s3}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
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
                        - {key: client.pem, path: role.pem}
                        - {key: client.key, path: role.key}
