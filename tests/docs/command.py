"""Gives the stock files the names that docs/command.md uses."""

import shutil

shutil.copy("model.onnx", "resnet50.onnx")
shutil.copy("photo.jpg", "cat.jpg")
shutil.copy("labels.txt", "imagenet.txt")
