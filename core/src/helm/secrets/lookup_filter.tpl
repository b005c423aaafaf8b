{{- /* Takes the result of a lookup, and prints it as JSON with stand-ins for its data. */ -}}
{{- define "pulumi.lookup" -}}
  {{- $isConfig := has (get . "kind") (list "Secret" "SecretList" "ConfigMap" "ConfigMapList") -}}
  {{- if and $isConfig KEEPS_CONFIG -}}
    {{- range $object := ternary (get . "items") (list .) (hasKey . "items") -}}
      {{- range $field := list "data" "binaryData" -}}
        {{- $data := get $object $field | default dict -}}
        {{- range $key, $value := $data -}}
          {{- $standIn := print "x" (sha256sum $value) "x" -}}
          {{- if or (eq $object.kind "Secret") (eq $field "binaryData") -}}
            {{- $standIn = b64enc $standIn -}}
          {{- end -}}
          {{- $_ := set $data $key $standIn -}}
        {{- end -}}
      {{- end -}}
      {{- $annotations := get $object.metadata "annotations" | default dict -}}
      {{- $_ := unset $annotations "kubectl.kubernetes.io/last-applied-configuration" -}}
    {{- end -}}
    {{- toJson . -}}
  {{- else if KEEPS_OTHER_KINDS -}}
    {{- toJson . -}}
  {{- else -}}
    {{- toJson dict -}}
  {{- end -}}
{{- end -}}
