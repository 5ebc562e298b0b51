"""`foothill probe`. script.py is what it writes; nothing here imports that."""
