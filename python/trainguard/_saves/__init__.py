"""Make the job's saves atomic and durable, and keep them as generations."""
