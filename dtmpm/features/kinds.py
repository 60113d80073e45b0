"""The feature maps that a model file may name. Loading a model builds nothing but these."""

MAP_KINDS = {
    "affine": "dtmpm.features.linear:AffineMap",
    "anchors": "dtmpm.features.anchors:AnchorMap",
    "beside": "dtmpm.features.beside:BesideMap",
    "centers": "dtmpm.features.centers:CentersMap",
    "dense": "dtmpm.features.linear:DenseMap",
    "direction": "dtmpm.features.smoothing:DirectionMap",
    "gaussian": "dtmpm.features.smoothing:GaussianMap",
    "kernel": "dtmpm.features.kernel:KernelMap",
    "linear": "dtmpm.features.linear:LinearMap",
    "log odds": "dtmpm.features.trees:LogOddsMap",
    "repair": "dtmpm.features.repair:RepairMap",
    "scaling": "dtmpm.features.scaling:ScalingMap",
    "smoothing": "dtmpm.features.smoothing:SmoothingMap",
    "span": "dtmpm.features.linear:SpanMap",
    "svd": "dtmpm.features.svd:SvdMap",
    "tails": "dtmpm.features.scaling:TailMap",
    "trees": "dtmpm.features.trees:TreesMap",
    "word odds": "dtmpm.features.words:WordOddsMap",
    "words": "dtmpm.features.words:WordsMap",
}
