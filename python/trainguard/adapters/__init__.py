"""One package for each framework in `_core.frameworks`, imported after the job imports that framework.

An adapter subclasses `base.Training`, and keeps to the contract at the top of `_resume/resume.py`.
"""
