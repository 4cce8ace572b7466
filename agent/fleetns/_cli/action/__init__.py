"""What action.yml runs. Its inputs come as variables, and never pass through a shell."""
