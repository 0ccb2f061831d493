"""The hash of `hashing`, by the name that its callers use."""

from cvkernel.engine.checkpoint.hashing import hash_value

hash_code = hash_value
