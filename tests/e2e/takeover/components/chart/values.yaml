labels: {}
cpu: 0.5
