{{- $name := include "fleetwire.name" . }}
{{- if .Values.ingress.enabled }}
{{- $host := required "ingress.host is needed" .Values.ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "fleetwire.metadata" (list . "") }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ $name }}
                port: {name: http}
{{- end }}
{{- if .Values.route.enabled }}
---
apiVersion: route.openshift.io/v1
kind: Route
{{ include "fleetwire.metadata" (list . "") }}
  annotations: {{ toJson .Values.route.annotations }}
spec:
  {{- with .Values.route.host }}
  host: {{ quote . }}
  {{- end }}
  to: {kind: Service, name: {{ $name }}}
  port: {targetPort: http}
  tls: {termination: edge, insecureEdgeTerminationPolicy: Redirect}
{{- end }}
