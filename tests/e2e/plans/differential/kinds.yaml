# What the generator makes objects from. Nothing here says which values are valid or immutable: the
# server does. A path's `=name` stands for the list element of that name.
#
# `whole` lists the fields that are atomic lists, which an edit by hand may change like a scalar.
# `theirs` is what a controller may add. `pod` is where the fields of a pod's spec go.
pod:
  containers/=main/image: [nginx:2, "nginx@sha256:0000000000000000000000000000000000000000000000000000000000000000", ""]
  containers/=main/args: [[a], [a, b], [b, a, ""], []]
  containers/=main/env:
    - [{name: A, value: "1"}]
    - [{name: B, value: "2"}, {name: A, value: "1.0"}]
    - [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
    - [{name: A, value: ""}, {name: B, value: "line\u2028break"}]
    - [{name: A, value: "1"}, {name: A, value: "2"}]
    - [{name: "", value: x}]
  containers/=main/ports:
    - [{containerPort: 53}]
    - [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP, name: dns}]
    - [{containerPort: 99999}]
  containers/=main/resources:
    - {limits: {cpu: 0.5, memory: 1024Mi}}
    - {limits: {cpu: 500m, memory: 1Gi}}
    - {requests: {cpu: "0.0001"}}
    - {requests: {cpu: 2}, limits: {cpu: 1}}
    - {limits: {cpu: lots}}
    - {}
  containers/=main/readinessProbe:
    - {httpGet: {port: 80}}
    - {exec: {command: ["true"]}, initialDelaySeconds: 0}
    - {tcpSocket: {port: 80}, periodSeconds: 5}
  volumes: [[{name: v, emptyDir: {}}], [{name: v, configMap: {name: c}}], [{name: v, emptyDir: {sizeLimit: 0.5Gi}}], []]
  tolerations: [[{key: a, operator: Exists}], [{key: a, operator: Exists}, {key: b, value: c}], [{operator: Wrong}]]
  nodeSelector: [{a: b}, {a: c, d: ""}]
  hostNetwork: [true, false]
  automountServiceAccountToken: [true, false]
  terminationGracePeriodSeconds: [0, 30, soon]
  securityContext: [{}, {runAsUser: 0}, {runAsNonRoot: true}]
metadata:
  labels/tier: [web, db, "no spaces allowed"]
  annotations/note: [one, "1.10", "1.1", "é\ufeff\U0001f600\t"]
kinds:
  - base: {apiVersion: v1, kind: ConfigMap}
    fields:
      data/a: ["1", "1.0", "x\ny"]
      data/b: [b]
      binaryData/a: [YQ==, "not base64"]
      immutable: [true, false]
  - base: {apiVersion: v1, kind: Secret}
    fields:
      data/a: [YQ==, Yg==]
      type: [Opaque, example.com/other, kubernetes.io/tls]
      immutable: [true, false]
  - base: {apiVersion: v1, kind: ServiceAccount}
    whole: [imagePullSecrets]
    fields:
      automountServiceAccountToken: [true, false]
      imagePullSecrets: [[{name: a}], [{name: b}, {name: a}]]
  - base: {apiVersion: v1, kind: Service, spec: {ports: [{name: web, port: 80}]}}
    theirs: {spec: {ports: [{name: metrics, port: 9090}]}}
    fields:
      spec/type: [ClusterIP, NodePort, LoadBalancer, Wrong]
      spec/clusterIP: [None, ""]
      spec/selector: [{app: a}, {app: a, tier: b}]
      spec/ports:
        - [{name: web, port: 80, targetPort: http}]
        - [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]
        - [{name: web, port: 0}]
      spec/sessionAffinity: [ClientIP, None]
      spec/loadBalancerClass: [example.com/a, example.com/b]
      spec/externalTrafficPolicy: [Local, Cluster]
      spec/publishNotReadyAddresses: [true, false]
  - base: {apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: nginx:1}]}}
    pod: spec
    fields:
      spec/activeDeadlineSeconds: [10, 20]
      spec/restartPolicy: [Never, Always]
  - base:
      apiVersion: v1
      kind: PersistentVolumeClaim
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    fields:
      spec/accessModes: [[ReadWriteMany], [Wrong]]
      spec/resources/requests/storage: [1024Mi, 2Gi]
      spec/storageClassName: [fast, slow, ""]
      spec/volumeMode: [Block, Filesystem]
  - base:
      apiVersion: v1
      kind: PersistentVolume
      spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}
    fields:
      spec/hostPath/path: [/b]
      spec/capacity/storage: [2048Mi, 2Gi]
      spec/persistentVolumeReclaimPolicy: [Delete, Retain]
      spec/volumeMode: [Block, Filesystem]
  - base: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: 1k}}}
    fields:
      spec/hard/pods: [1000, "2000", -1]
      spec/scopes: [[PriorityClass], [CrossNamespacePodAffinity]]
  - base: {apiVersion: v1, kind: Endpoints}
    whole: [subsets]
    fields:
      subsets:
        - [{addresses: [{ip: 10.0.0.1}], ports: [{port: 80}]}]
        - [{addresses: [{ip: 10.0.0.1}, {ip: 10.0.0.2}], ports: [{port: 80}]}]
  - base: &workload
      apiVersion: apps/v1
      kind: Deployment
      spec:
        selector: {matchLabels: {app: a}}
        template: {metadata: {labels: {app: a, part: b}}, spec: {containers: [{name: main, image: nginx:1}]}}
    pod: spec/template/spec
    theirs: &sidecar {spec: {template: {spec: {containers: [{name: sidecar, image: proxy}]}}}}
    fields:
      spec/replicas: [0, 2, -1]
      spec/paused: [true, false]
      spec/selector/matchLabels: [{part: b}, {app: other}]
      spec/strategy: [{type: Recreate}, {type: RollingUpdate}, {rollingUpdate: {maxSurge: 1}}]
  - base: {<<: *workload, kind: StatefulSet}
    pod: spec/template/spec
    theirs: *sidecar
    fields:
      spec/serviceName: [a, b]
      spec/revisionHistoryLimit: [3, 10]
      spec/podManagementPolicy: [Parallel, OrderedReady]
      spec/updateStrategy: [{type: OnDelete}, {type: RollingUpdate}, {rollingUpdate: {partition: 1}}]
      spec/volumeClaimTemplates:
        - [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
        - [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]
  - base: {<<: *workload, kind: DaemonSet}
    pod: spec/template/spec
    fields:
      spec/selector/matchLabels: [{part: b}]
      spec/updateStrategy: [{type: OnDelete}, {type: RollingUpdate}]
      spec/minReadySeconds: [0, 5]
  - base:
      apiVersion: batch/v1
      kind: Job
      spec: &job {template: {spec: {restartPolicy: Never, containers: [{name: main, image: nginx:1}]}}}
    pod: spec/template/spec
    fields:
      spec/suspend: [true, false]
      spec/parallelism: [1, 2]
      spec/completions: [1, 2]
      spec/completionMode: [Indexed, NonIndexed]
      spec/backoffLimit: [0, 3]
      spec/podFailurePolicy: [{rules: [{action: FailJob, onExitCodes: {operator: In, values: [1]}}]}]
  - base: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 * * * *", jobTemplate: {spec: *job}}}
    pod: spec/jobTemplate/spec/template/spec
    fields:
      spec/schedule: ["@daily", never]
      spec/suspend: [true, false]
  - base:
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}
    fields:
      spec/minReplicas: [2, 9]
      spec/metrics:
        - [{type: Pods, pods: {metric: {name: a}, target: {type: AverageValue, averageValue: 0.5}}}]
        - [{type: Pods, pods: {metric: {name: a}, target: {type: AverageValue, averageValue: 500m}}}]
      spec/behavior: [{scaleDown: {stabilizationWindowSeconds: 0}}]
  - base: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {selector: {}}}
    fields:
      spec/minAvailable: [0, 1, 50%]
      spec/maxUnavailable: [1]
      spec/selector: [{matchLabels: {a: b}}]
  - base: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}
    whole: [spec/ingress]
    fields:
      spec/ingress: [[], [{}], [{ports: [{port: 80}]}], [{ports: [{port: 80}, {port: 443}]}, {}]]
      spec/policyTypes: [[Ingress], [Ingress, Egress]]
  - base:
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}
    whole: [spec/rules]
    fields:
      spec/defaultBackend/service/port: [{name: http}, {number: 8080}]
      spec/rules: [[{host: a.example.com}], [{host: a.example.com}, {host: b.example.com}], [{host: "not a host"}]]
  - base: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/a}}
    fields:
      spec/controller: [example.com/b, ""]
  - base: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4}
    fields:
      addressType: [IPv6, Wrong]
      ports: [[{port: 80}], [{port: 80, name: ""}]]
  - base: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
    whole: [rules]
    fields:
      rules:
        - [{apiGroups: [""], resources: [pods], verbs: [get]}]
        - [{apiGroups: [""], resources: [pods], verbs: [get, delete]}]
        - [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: [a]}]
        - [{apiGroups: [""], resources: [secrets], verbs: [get]}, {apiGroups: [""], resources: [pods], verbs: [get]}]
        - [{apiGroups: [""], resources: [pods]}]
        - []
  - base: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}}
    whole: [subjects]
    fields:
      roleRef: [{kind: Role, name: b}, {kind: Role, name: a, apiGroup: rbac.authorization.k8s.io}, {kind: Wrong, name: a}]
      subjects: [[{kind: User, name: a}], [{kind: User, name: a}, {kind: Group, name: a}]]
  - base: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a}
    fields:
      parameters: [{size: "1.1"}, {size: "1.10"}]
      reclaimPolicy: [Retain, Delete]
      allowVolumeExpansion: [true, false]
  - base: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {}}
    fields:
      spec/attachRequired: [true, false]
      spec/podInfoOnMount: [true, false]
      spec/fsGroupPolicy: [File, Wrong]
      spec/volumeLifecycleModes: [[Ephemeral], [Persistent]]
  - base: {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a}
    fields:
      storageClassName: [b]
      capacity: [1Gi, 1024Mi, 2Gi]
      nodeTopology: [{matchLabels: {a: b}}]
  - base: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1}
    fields:
      value: [0, 2]
      description: [a, ""]
      preemptionPolicy: [Never, PreemptLowerPriority]
  - base: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}
    fields:
      handler: [b, "not a label"]
      overhead/podFixed/cpu: [0.25, 250m]
  - base: {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {a: 1}}
    fields:
      revision: [2]
      data/paused: [false, true]
  - base:
      apiVersion: resource.k8s.io/v1
      kind: ResourceClaimTemplate
      spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}}
    fields:
      spec/spec/devices/requests/=a/exactly/count: [1, 2, -1]
# Each generated CRD has some of these in its spec, and may make one nullable, defaulted or immutable.
properties:
  text: {schema: {type: string, maxLength: 9}, values: ["1.1", "1.10", "", "a\tb", "far too long", null]}
  count: {schema: {type: integer, minimum: 0}, values: [0, 3, -1, null]}
  flag: {schema: {type: boolean}, values: [true, false, null]}
  amount: {schema: {x-kubernetes-int-or-string: true}, values: [500m, "0.5", 1, "1"]}
  config:
    schema: {type: object, properties: {a: {type: string}, b: {type: integer, default: 7}}}
    values: [{a: x}, {a: null, b: 1}, {}, null]
  free:
    schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    values: [{a: [1]}, {a: [1, 2], b: {c: false}}, {a: text}]
  atomic:
    whole: true
    schema: {type: array, maxItems: 9, items: {type: object, properties: {name: {type: string, maxLength: 9}, size: {type: integer, default: 1}}}}
    values: [[{name: a}], [{name: b}, {name: a}], [{name: a, size: 2}, {name: a}], []]
  set:
    schema: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: string, maxLength: 9}}
    values: [[a], [b, a], [a, a]]
  ports:
    theirs: [{port: 9090}]
    schema:
      type: array
      maxItems: 9
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [port, scheme]
      items:
        type: object
        required: [port]
        properties: {port: {type: integer}, scheme: {type: string, maxLength: 9, default: http}, note: {type: string, maxLength: 9}}
    values: [[{port: 80}], [{port: 80, scheme: https, note: a}, {port: 80, note: b}], [{port: 443}, {port: 80}]]
