# Its records of progress need code: src/analysis/projects/kopf.rs.
# Source: nolar/kopf kopf/_cogs/configs/diffbase.py, kopf/_cogs/configs/conventions.py
version: 1
name: kopf
added-keys: "*last-handled*"
copies:
# Each operator may choose its prefix, and a ReplicaSet's key has a suffix.
- {annotation: "*/last-handled-configuration*", holds: handled-resource}
