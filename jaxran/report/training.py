"""The manual's path of `jaxran.train_in_folder`."""

from jaxran.training import train_in_folder

__all__ = ["train_in_folder"]
