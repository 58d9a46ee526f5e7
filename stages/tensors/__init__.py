"""What the tensor stages share: tensors in files, in tables, and as settings name them."""
