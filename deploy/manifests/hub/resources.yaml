# Written by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: fleetwire
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fleetwire-hub
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-hub
    app.kubernetes.io/instance: fleetwire-hub
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetwire-hub
      app.kubernetes.io/instance: fleetwire-hub
      app.kubernetes.io/component: hub
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetwire-hub
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-hub
    app.kubernetes.io/instance: fleetwire-hub
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fleetwire-hub
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-hub
    app.kubernetes.io/instance: fleetwire-hub
    app.kubernetes.io/version: 0.1.0
data:
  kafka.properties: 'client.id=fleetwire

    '
---
apiVersion: v1
kind: Service
metadata:
  name: fleetwire-hub
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-hub
    app.kubernetes.io/instance: fleetwire-hub
    app.kubernetes.io/version: 0.1.0
    app.kubernetes.io/component: hub
spec:
  selector:
    app.kubernetes.io/name: fleetwire-hub
    app.kubernetes.io/instance: fleetwire-hub
    app.kubernetes.io/component: hub
  ports:
  - name: http
    port: 8080
    targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleetwire-hub
  namespace: fleetwire
  labels:
    app.kubernetes.io/name: fleetwire-hub
    app.kubernetes.io/instance: fleetwire-hub
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: fleetwire-hub
      app.kubernetes.io/instance: fleetwire-hub
      app.kubernetes.io/component: hub
  template:
    metadata:
      labels:
        app.kubernetes.io/component: hub
        app.kubernetes.io/instance: fleetwire-hub
        app.kubernetes.io/name: fleetwire-hub
      annotations:
        checksum/settings: e6b0504731133fda94791eaa7c5fd1f10db94532e53f065b0fe75e8d8cf94ccc
    spec:
      automountServiceAccountToken: false
      serviceAccountName: fleetwire-hub
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: fleetwire-hub
            app.kubernetes.io/instance: fleetwire-hub
            app.kubernetes.io/component: hub
      containers:
      - name: fleetwire
        image: fleetwire:0.1.0
        imagePullPolicy: IfNotPresent
        args:
        - serve
        - --kafka-config=/etc/fleetwire/kafka.properties
        - --events-prefix=gh-status.
        - --state-prefix=fleetwire-state.
        - --tasks-prefix=fleetwire-tasks.
        - --alerts-topic=fleetwire-alerts
        - --fleet-topic=fleetwire-fleet
        - --listen=0.0.0.0:8080
        env:
        - name: FLEETWIRE_DB
          valueFrom:
            secretKeyRef:
              key: uri
              name: fleetwire-database
        - name: FLEETWIRE_TOKEN
          valueFrom:
            secretKeyRef:
              key: token
              name: fleetwire-token
        envFrom:
        - configMapRef:
            name: fleetwire-hub-variables
        ports:
        - name: http
          containerPort: 8080
        startupProbe:
          httpGet:
            path: /healthz
            port: http
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 100m
            memory: 256Mi
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: settings
          mountPath: /etc/fleetwire
          readOnly: true
      volumes:
      - name: tmp
        emptyDir: {}
      - name: settings
        configMap:
          name: fleetwire-hub
