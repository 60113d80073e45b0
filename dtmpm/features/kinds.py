"""The feature maps that a model file may name. Loading a model builds nothing but these."""

MAP_KINDS = {
    "anchors": "dtmpm.features.anchors:AnchorMap",
    "centers": "dtmpm.features.centers:CentersMap",
    "dense": "dtmpm.features.linear:DenseMap",
    "kernel": "dtmpm.features.kernel:KernelMap",
    "linear": "dtmpm.features.linear:LinearMap",
    "log odds": "dtmpm.features.trees:LogOddsMap",
    "repair": "dtmpm.features.repair:RepairMap",
    "scaling": "dtmpm.features.scaling:ScalingMap",
    "span": "dtmpm.features.linear:SpanMap",
    "svd": "dtmpm.features.svd:SvdMap",
    "tails": "dtmpm.features.scaling:TailMap",
    "trees": "dtmpm.features.trees:TreesMap",
    "words": "dtmpm.features.words:WordsMap",
}
