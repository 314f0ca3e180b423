# Set the image, the URL and the settings. Then:
#   kubectl create secret generic nl2sql --from-literal=PGPASSWORD=... \
#     --from-literal=NL2SQL_STORE_URL=postgresql://... --from-literal=NL2SQL_MODEL_API_KEY=...
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: nl2sql
data:
  nl2sql.toml: |
    [model]
    url = "http://vllm:8000/v1"

    [proxy]
    drain_timeout = 60

    [http]
    tls = false  # An ingress adds that, and the probes speak plain HTTP.
    trusted_proxies = ["10.0.0.0/8"]  # Narrow this to where that ingress connects from.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nl2sql
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: nl2sql }
  strategy: # Before a new release, read "Replicas" in docs/deployment.md.
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: nl2sql }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8080" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 85 # The pause before the stop, the drain, and some to spare.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: nl2sql }
      containers:
        - name: nl2sql
          image: nl2sql:0.1.0
          args: [serve, "postgresql://indexer@postgres/shop", --config, /etc/nl2sql/nl2sql.toml]
          envFrom:
            - secretRef: { name: nl2sql }
          ports:
            - { name: sql, containerPort: 6543 }
            - { name: http, containerPort: 8080 }
          resources:
            requests: { cpu: "1", memory: 768Mi }
            limits: { memory: 2Gi }
          startupProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 60
          # From then on only the relay counts: it restarts its engine, and SQL needs none.
          livenessProbe:
            tcpSocket: { port: sql }
          readinessProbe:
            tcpSocket: { port: sql }
            periodSeconds: 5
          lifecycle:
            preStop: # So that the Service has stopped sending connections when the drain begins.
              exec: { command: [sleep, "10"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/nl2sql, readOnly: true }
            - { name: home, mountPath: /var/lib/nl2sql }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: nl2sql } }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: nl2sql
spec:
  selector: { app.kubernetes.io/name: nl2sql }
  ports:
    - { name: sql, port: 6543, targetPort: sql }
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: nl2sql
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: nl2sql }
  minReplicas: 3
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 } # The relay has only one core.
  behavior:
    scaleDown: # Each pod that goes closes its clients' connections.
      stabilizationWindowSeconds: 900
      policies: [{ type: Pods, value: 1, periodSeconds: 300 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nl2sql
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: nl2sql }
