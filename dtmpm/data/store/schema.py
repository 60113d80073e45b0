"""The names in a store. docs/formats.md describes them; a change of meaning needs a new version."""

STORE_KIND = "store"
STORE_VERSION = 3

MANIFESTS = "manifests"
SEGMENTS = "segments"
EMBEDDINGS = "embeddings"  # The vectors of embedded texts. They outlast generations.

# The arrays of a segment of n rows. One that would be empty is left out.
LAYOUT = "layout"  # uint8: JSON that says where each column is, with those arrays' shapes and checksums
FLOATS = "floats"  # n x k float32: numeric columns, rounded, with NaN for gaps
BYTES = "bytes"  # n x k uint8: numeric columns of whole numbers from 0 to 255
EXACT = "exact"  # k x n float64: the columns that cannot be restored from float32
WRITTEN = "written"  # written-J: strings, for each column of numbers that are too long for float64
CODES = "codes"  # k x n uint8 or uint16: columns with few spellings, which the layout lists
TEXT = "text"  # text-J: strings, for each column with many spellings
VECTORS = "vectors"  # vectors-J: n x d float32, for each vector column, with zeros for gaps
WORDS = "words"  # words-HASH: a group that holds the CSR word counts of one text column
LABELS = "labels"  # n uint8 or uint16: the label's spelling, which the layout lists
IDS = "ids"  # n int64, or strings
MOMENTS = "moments"  # float64: a mark of the layout, then the mean and scatter of the numeric columns
MIXED_MOMENTS = "mixed-moments"  # The same, with flags for gaps and spellings after those columns
SPARSE = "X"  # a CSR group, in place of the columns

# Strings are two arrays, NAME-utf8 and NAME-offsets.
UTF8, OFFSETS = "utf8", "offsets"
CSR_ARRAYS = ("data", "indices", "indptr")
