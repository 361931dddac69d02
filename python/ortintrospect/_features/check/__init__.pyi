from .checker import Running as Running, check_model as check_model
