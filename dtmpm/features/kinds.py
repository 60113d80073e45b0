"""The feature maps that a model file may name. Loading a model builds nothing but these."""

MAP_KINDS = {
    "anchors": "dtmpm.features.anchors:AnchorMap",
    "dense": "dtmpm.features.linear:DenseMap",
    "kernel": "dtmpm.features.kernel:KernelMap",
    "repair": "dtmpm.features.repair:RepairMap",
    "scaling": "dtmpm.features.scaling:ScalingMap",
    "svd": "dtmpm.features.svd:SvdMap",
    "tails": "dtmpm.features.scaling:TailMap",
    "words": "dtmpm.features.words:WordsMap",
}
