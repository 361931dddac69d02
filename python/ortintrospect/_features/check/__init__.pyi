from .checker import ModelRunOptions as ModelRunOptions, check_model as check_model
