{{- /* Takes the result of a lookup, and prints it as JSON with stand-ins for its contents. */ -}}
{{- define "pulumi.lookup" -}}
  {{- $isList := and (hasSuffix "List" (get . "kind")) (hasKey . "items") -}}
  {{- $kind := ternary (trimSuffix "List" (get . "kind")) (get . "kind") $isList -}}
  {{- $isConfig := has $kind (list "Secret" "ConfigMap") -}}
  {{- $treatment := ternary "FOR_CONFIG" "FOR_OTHER_KINDS" $isConfig -}}
  {{- if or (empty .) (eq $treatment "Absent") -}}
    {{- toJson dict -}}
  {{- else -}}
    {{- if eq $treatment "StandIns" -}}
      {{- range $object := ternary (get . "items") (list .) $isList -}}
        {{- include "pulumi.lookup.object" $object -}}
      {{- end -}}
    {{- end -}}
    {{- toJson . -}}
  {{- end -}}
{{- end -}}

{{- /* Puts stand-ins into one object. What says that it exists, and that it is ready, stays. */ -}}
{{- define "pulumi.lookup.object" -}}
  {{- $kind := get . "kind" -}}
  {{- $kept := list "apiVersion" "kind" "metadata" -}}

  {{- $metadata := unset (get . "metadata" | default dict) "managedFields" -}}
  {{- include "pulumi.lookup.fields" (list $metadata (list "name" "namespace")) -}}

  {{- if has $kind (list "Secret" "ConfigMap") -}}
    {{- $kept = concat $kept (list "data" "binaryData" "type") -}}
    {{- range $field := list "data" "binaryData" -}}
      {{- $data := get $ $field | default dict -}}
      {{- range $key, $value := $data -}}
        {{- $standIn := print "x" (sha256sum $value) "x" -}}
        {{- if or (eq $kind "Secret") (eq $field "binaryData") -}}
          {{- $standIn = b64enc $standIn -}}
        {{- end -}}
        {{- $_ := set $data $key $standIn -}}
      {{- end -}}
    {{- end -}}
  {{- else if has $kind (list "CustomResourceDefinition" "APIService" "IngressClass" "StorageClass") -}}
    {{- /* These say what the cluster can do, and charts check that. */ -}}
    {{- $kept = concat $kept (list "spec" "status" "provisioner" "reclaimPolicy" "volumeBindingMode") -}}
  {{- else if kindIs "map" (get . "status") -}}
    {{- $kept = append $kept "status" -}}
    {{- $keptInStatus := list "phase" -}}
    {{- if kindIs "slice" (get .status "conditions") -}}
      {{- $keptInStatus = append $keptInStatus "conditions" -}}
      {{- range $condition := .status.conditions -}}
        {{- include "pulumi.lookup.fields" (list $condition (list "type")) -}}
      {{- end -}}
    {{- end -}}
    {{- include "pulumi.lookup.fields" (list .status $keptInStatus) -}}
  {{- end -}}
  {{- include "pulumi.lookup.fields" (list . $kept) -}}
{{- end -}}

{{- /* Takes a map and the keys to keep, and puts a stand-in in the place of each other text and number in it. */ -}}
{{- define "pulumi.lookup.fields" -}}
  {{- $map := index . 0 -}}
  {{- $kept := concat (index . 1) (list "app.kubernetes.io/managed-by" "meta.helm.sh/release-name" "meta.helm.sh/release-namespace") -}}
  {{- range $key, $value := $map -}}
    {{- if has $key $kept -}}
    {{- else if kindIs "map" $value -}}
      {{- include "pulumi.lookup.fields" (list $value list) -}}
    {{- else if kindIs "slice" $value -}}
      {{- /* A template can't assign to an element of a list, so each element passes through a map. */ -}}
      {{- $elements := list -}}
      {{- range $element := $value -}}
        {{- $holder := dict "element" $element -}}
        {{- include "pulumi.lookup.fields" (list $holder list) -}}
        {{- $elements = append $elements $holder.element -}}
      {{- end -}}
      {{- $_ := set $map $key $elements -}}
    {{- else if kindIs "string" $value -}}
      {{- if not (has (lower $value) (list "" "true" "false")) -}}
        {{- $_ := set $map $key (print "x" (sha256sum $value) "x") -}}
      {{- end -}}
    {{- else if or (kindIs "int64" $value) (kindIs "float64" $value) -}}
      {{- $_ := set $map $key (add (mul $value 7) 13) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
