# Stateless replicas over a read-only store. It needs the image, a volume claim that training writes to, and a secret:
#   kubectl create secret generic casewise --from-literal=api-keys="$(openssl rand -hex 24)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: casewise
spec:
  replicas: 3
  selector:
    matchLabels: { app: casewise }
  template:
    metadata:
      labels: { app: casewise }
    spec:
      enableServiceLinks: false # they would set CASEWISE_PORT to a URL
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 35
      containers:
        - name: casewise
          image: registry.example.com/casewise:0.1.0 # the Dockerfile's serve target
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - name: CASEWISE_API_KEYS
              valueFrom:
                secretKeyRef: { name: casewise, key: api-keys }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          lifecycle:
            preStop: # lets the Service stop sending before the server stops listening
              exec: { command: [sleep, "5"] }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /store, readOnly: true }
      volumes:
        - name: store
          persistentVolumeClaim: { claimName: casewise-store, readOnly: true }
---
apiVersion: v1
kind: Service
metadata:
  name: casewise
spec:
  selector: { app: casewise }
  ports:
    - { port: 80, targetPort: http }
