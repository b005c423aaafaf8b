# The objects that generated charts have. `the-namespace` stands for the release's namespace.
#
# - An object is its `base`, with at most one variant from each group in `variants` merged into it.
#   Unlike in a merge patch, a null stays.
# - A person or a controller patches the live object with one of its `edits`, or with one of its variants.
# - `weight` is how often it is in a chart, relative to the others.

- base:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: app}
    spec:
      replicas: 0
      selector: {matchLabels: {app: app}}
      template:
        metadata: {labels: {app: app}}
        spec: {containers: [{name: main, image: nginx}]}
  weight: 5
  variants:
    - - spec: {strategy: {type: Recreate}}
      - spec: {strategy: {type: Recreate, rollingUpdate: null}}
      - spec: {strategy: {type: RollingUpdate}}
      - spec: {strategy: {rollingUpdate: {maxSurge: 2}}}
      - spec: {strategy: {}}
    - - spec: {minReadySeconds: 0, revisionHistoryLimit: 1}
      - spec: {revisionHistoryLimit: null, paused: false}
      - spec: {replicas: 1}
    - - spec: {template: {metadata: {annotations: {checksum: a}}}}
      - spec: {template: {metadata: {annotations: {}, creationTimestamp: null}}}
      - spec: {template: {metadata: {annotations: null}}}
    - - spec: {template: {spec: {containers: [{name: main, image: "nginx:2", args: [a, b], env: [{name: A, value: a}, {name: B, value: b}]}]}}}
      - spec: {template: {spec: {containers: [{name: main, image: nginx, args: [], env: [{name: B, value: ""}, {name: C}, {name: A, value: a}]}]}}}
      - spec: {template: {spec: {containers: [{name: main, image: nginx, env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}]}}}
      - spec: {template: {spec: {containers: [{name: main, image: nginx, env: null, resources: {}, readinessProbe: {tcpSocket: {port: 80}}}]}}}
      - spec: {template: {spec: {containers: [{name: main, image: nginx, env: [], readinessProbe: {httpGet: {port: http}}, ports: [{name: http, containerPort: 80}]}]}}}
      - spec: {template: {spec: {containers: [{name: second, image: envoy}, {name: main, image: nginx, resources: {limits: {cpu: 0.01, memory: 1024Ki}}}]}}}
    - - spec: {template: {spec: {volumes: [{name: data, emptyDir: {}}]}}}
      - spec: {template: {spec: {volumes: [{name: data, configMap: {name: settings, optional: true}}, {name: bare}]}}}
      - spec: {template: {spec: {volumes: [{name: bare, emptyDir: {medium: Memory}}, {name: data, emptyDir: null, hostPath: {path: /tmp}}]}}}
      - spec: {template: {spec: {volumes: []}}}
    - - spec: {template: {spec: {tolerations: [{operator: Exists}], securityContext: {runAsUser: 1}, imagePullSecrets: [{name: a}]}}}
      - spec: {template: {spec: {tolerations: [], securityContext: {}, nodeSelector: {}, affinity: null, imagePullSecrets: []}}}
      - spec: {template: {spec: {securityContext: null, terminationGracePeriodSeconds: 0}}}
  edits:
    - spec: {template: {metadata: {annotations: {restartedAt: now}}}}
    - spec: {template: {spec: {containers: [{name: sidecar, image: envoy}], volumes: [{name: certificates, emptyDir: {}}]}}}
    - spec: {template: {spec: {containers: [{name: main, env: [{name: INJECTED, value: x}]}]}}}
    - spec: {template: {spec: {securityContext: {fsGroup: 2}}}}
    - spec: {strategy: {rollingUpdate: {maxUnavailable: 0}}}

- base:
    apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db}
    spec:
      replicas: 0
      serviceName: db
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: {containers: [{name: main, image: postgres}]}
  weight: 1
  variants:
    - - spec: {updateStrategy: {type: OnDelete}}
      - spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}
      - spec: {updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}}
    - - spec: {volumeClaimTemplates: []}
      - spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}
  edits:
    - spec: {revisionHistoryLimit: 2}

- base:
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly}
    spec:
      schedule: "0 0 30 2 *"
      jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}}
  weight: 1
  variants:
    - - spec: {suspend: true, startingDeadlineSeconds: 10}
      - spec: {suspend: false, timeZone: null}
    - - spec: {jobTemplate: {metadata: {labels: {a: b}}, spec: {backoffLimit: 0}}}
      - spec: {jobTemplate: {metadata: {creationTimestamp: null}}}
  edits:
    - spec: {jobTemplate: {metadata: {labels: {theirs: x}}}}

- base:
    apiVersion: v1
    kind: Service
    metadata: {name: app}
    spec: {ports: [{name: http, port: 80}]}
  weight: 3
  variants:
    - - spec: {ports: [{name: http, port: 8080, targetPort: http}]}
      - spec: {ports: [{name: metrics, port: 90}, {name: http, port: 80, targetPort: 81, nodePort: null}]}
      - spec: {ports: [{name: http, port: 80, protocol: UDP}, {name: metrics, port: 90, appProtocol: http}]}
      - spec: {ports: [{name: http, port: 80}, {name: quic, port: 80, protocol: UDP}]}
    - - spec: {type: NodePort}
      - spec: {type: ClusterIP, clusterIP: ""}
      - spec: {clusterIP: null, externalIPs: []}
    - - spec: {selector: {app: app, tier: web}}
      - spec: {selector: {}}
    - - spec: {sessionAffinity: ClientIP}
      - spec: {sessionAffinity: None, publishNotReadyAddresses: false}
  edits:
    - spec: {ports: [{name: debug, port: 99}]}
    - spec: {selector: {theirs: x}}

- base: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
  weight: 3
  variants:
    - - data: {a: "1", b: "2"}
      - data: {a: "", c: "line\nline\n"}
      - data: {a: null, b: "3"}
      - data: {}
      - data: null
    - - binaryData: {bytes: AAE=}
      - immutable: false
  edits:
    - data: {added: x}

- base: {apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values: THE-VALUES}}
  weight: 3

- base: {apiVersion: v1, kind: Secret, metadata: {name: login}}
  weight: 2
  variants:
    - - data: {user: YQ==, password: Yg==}
      - data: {user: ""}
      - data: {user: null}
    - - stringData: {password: plain}
      - stringData: {token: plain}
      - stringData: {}
    - - type: Opaque
  edits:
    - data: {added: eA==}

- base: {apiVersion: v1, kind: ServiceAccount, metadata: {name: app, namespace: the-namespace}}
  weight: 1
  variants:
    - - secrets: [{name: a}, {name: b}]
      - secrets: [{name: b}]
      - secrets: []
    - - imagePullSecrets: [{name: a}]
      - {imagePullSecrets: null, automountServiceAccountToken: false}
  edits:
    - secrets: [{name: token}]
    - imagePullSecrets: [{name: registry}]

- base:
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec: {storageClassName: testbed, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  weight: 1
  variants:
    - - spec: {resources: {requests: {storage: 1024Mi}}}
      - spec: {volumeMode: Filesystem, selector: null}

- base:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: app}
    spec: {selector: {matchLabels: {app: other}}}
  weight: 1
  variants:
    - - spec: {minAvailable: 1}
      - spec: {maxUnavailable: 50%, minAvailable: null}
    - - spec: {selector: {matchExpressions: [{key: tier, operator: Exists}]}}
  edits:
    - spec: {selector: {matchLabels: {app: other, theirs: x}}}

- base:
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: app}
    spec: {podSelector: {}}
  weight: 1
  variants:
    - - spec: {ingress: [{}]}
      - spec: {ingress: []}
      - spec: {ingress: [{from: [{podSelector: {}, namespaceSelector: null}], ports: [{port: 80}]}]}
    - - spec: {podSelector: {matchLabels: {app: app}}, policyTypes: [Ingress, Egress]}
  edits:
    - spec: {egress: [{}]}

- base:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: the-namespace-reader, namespace: the-namespace}
  weight: 1
  variants:
    - - rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
      - rules: [{apiGroups: [""], resources: [pods], verbs: [get, list], resourceNames: []}, {nonResourceURLs: [/x], verbs: [get]}]
      - rules: []
      - rules: null

# It has no rules, so it is never called.
- base:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: the-namespace-check}
    webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {name: absent, namespace: default}}}]
  weight: 1
  variants:
    - - webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: "", service: {name: absent, namespace: default}}}]
      - webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 3, clientConfig: {caBundle: Cg==, service: {name: absent, namespace: default}}}]
  edits:
    - webhooks: [{name: a.example.com, clientConfig: {caBundle: aW5qZWN0ZWQ=}}]

- base:
    apiVersion: apiregistration.k8s.io/v1
    kind: APIService
    metadata: {name: v1.metrics.the-namespace.example.com}
    spec:
      group: metrics.the-namespace.example.com
      version: v1
      groupPriorityMinimum: 100
      versionPriority: 100
      service: {name: absent, namespace: default}
      caBundle: Cg==
  weight: 2
  variants:
    - - spec: {versionPriority: 50}
      - spec: {service: {port: 8443}, insecureSkipTLSVerify: false}
  edits:
    - spec: {caBundle: aW5qZWN0ZWQ=}

# Its CRD is in `crds/`.
- base: {apiVersion: the-namespace.example.com/v1, kind: Widget, metadata: {name: app}, spec: {fixed: 1}}
  weight: 4
  variants:
    - - spec: {size: 1}
      - spec: {size: 2.5}
      - spec: {size: null}
      - spec: {size: {min: 1, max: null}}
    - - spec: {nested: {a: 1, deeper: {b: 1}}}
      - spec: {nested: {a: 2, deeper: {}}}
      - spec: {nested: {}}
      - spec: {nested: ""}
    - - spec: {list: [{name: a, value: 1}, {name: b}]}
      - spec: {list: [{name: b, value: null}]}
      - spec: {list: []}
  edits:
    - spec: {theirs: 1}
    - spec: {fixed: 9, nested: {theirs: 1}}

# Its CRD is the next object, in `templates/`.
- base: {apiVersion: the-namespace.example.com/v1, kind: Gadget, metadata: {name: app}, spec: {}}
  weight: 1
  variants:
    - - spec: {size: 1}
      - spec: {size: null, color: red}
  edits:
    - spec: {color: blue}

- base:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: gadgets.the-namespace.example.com}
    spec:
      group: the-namespace.example.com
      scope: Namespaced
      names: {kind: Gadget, plural: gadgets}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec: {type: object, properties: {size: {type: integer, default: 7}, color: {type: string}}}
  weight: 0
  variants:
    - - spec: {names: {categories: [things]}}
      - {spec: {preserveUnknownFields: false}, status: {acceptedNames: {kind: "", plural: ""}, conditions: [], storedVersions: []}}
