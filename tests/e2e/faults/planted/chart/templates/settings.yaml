apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  url: postgres://app:{{ .Values.password }}@db
  encoded: {{ b64enc .Values.password }}
  fromFile: {{ .Values.fromFile }}
