apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-login
  labels: {{ toJson .Values.labels }}
data:
  password: {{ b64enc .Values.password }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.labels }}
  annotations:
    pulumi.com/timeoutSeconds: "300"
    note: {{ quote .Values.note }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      containers:
        - name: main
          image: nginx
{{- range .Values.hooks }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ . }}-hook
  annotations:
    helm.sh/hook: {{ . }}-install,{{ . }}-upgrade
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: testbed/complete
          env:
            - name: NOTE
              value: {{ quote $.Values.note }}
{{- end }}
