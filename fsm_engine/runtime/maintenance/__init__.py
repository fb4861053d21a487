"""Looking after what is stored: retention, erasure, changing keys and copying a database."""
