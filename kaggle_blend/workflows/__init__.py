"""The jobs that span the store, the audit, training and blending."""
