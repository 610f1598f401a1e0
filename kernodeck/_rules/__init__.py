"""The rules that reason from facts, in a folder for each subject. `cause.py` shows how to declare one."""
