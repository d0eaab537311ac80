_base_ = ["models/classifier.py", "datasets/imagenet.py", "schedules/imagenet_300e.py", "classification_runtime.py"]
