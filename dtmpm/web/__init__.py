"""The labelling page: a local server and plain files. The rules about labels are in `labeling.project`."""
