"""The rows of an instance and its steps, with the codec, the stored definitions and the receipts."""
