apiVersion: batch/v1
kind: CronJob
metadata:
  name: dtmpm-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      # For all tries together. Without it, one stuck job would keep every later night's from starting.
      activeDeadlineSeconds: 21600
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # A pod that was evicted has not failed. Status 2 means bad input, which another try will not cure.
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
          - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
      template:
        metadata:
          labels: {app: dtmpm, role: job}
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 60
          # A container for each command, with no shell: one would keep SIGTERM from reaching dtmpm.
          initContainers:
            - name: fit
              image: dtmpm
              args: [dtmpm, fit, $(ROOT)/store, --out, $(ROOT)/runs/$(JOB), --resume, --scheduler, $(SCHEDULER)]
              env: &env
                - {name: DASK_CONFIG, value: /etc/dtmpm/dask.yaml}
                - {name: SCHEDULER, value: "tls://dtmpm-scheduler:8786"}
                - {name: ROOT, value: "s3://my-bucket/dtmpm"}
                - name: JOB # The same for every try of one night's job.
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
              envFrom: &credentials
                - secretRef: {name: dtmpm-s3}
              resources: &resources
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              volumeMounts: &mounts
                - {name: config, mountPath: /etc/dtmpm, readOnly: true}
          containers:
            - name: export
              image: dtmpm
              args:
                [dtmpm, export, $(ROOT)/runs/$(JOB), --out, $(ROOT)/labels/$(JOB).parquet, --overwrite,
                 --scheduler, $(SCHEDULER)]
              env: *env
              envFrom: *credentials
              resources: *resources
              volumeMounts: *mounts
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
