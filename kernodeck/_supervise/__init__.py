"""Starts workers, listens to them, and ends them. It judges nothing."""

from kernodeck._supervise.supervisor import Supervisor
from kernodeck._supervise.worker import Job, Worker

__all__ = ["Job", "Supervisor", "Worker"]
