"""One module per framework, imported only once the job has imported that framework."""
