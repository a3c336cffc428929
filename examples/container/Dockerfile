# Build it in a folder that has trainguard's wheel, then run it in the folder of train.py:
#
#     docker build -t training .
#     docker run -d --name training --hostname "$(hostname)" --gpus all --shm-size 8g \
#         --stop-timeout 100 --restart on-failure:3 -v "$PWD:/work" training
#
# `docker stop training` saves, and `docker start training` goes on.
FROM python:3.12-slim
COPY trainguard-*.whl /tmp/
RUN pip install --no-cache-dir torch /tmp/trainguard-*.whl

# The run, and what trainguard remembers of the machine, belong on the volume.
WORKDIR /work
ENV TRAINGUARD_STATE=/work/.trainguard-state PYTHONUNBUFFERED=1

# As a list, so that no shell stands between Docker's SIGTERM and trainguard. --init is not needed.
ENTRYPOINT ["trainguard", "run", "--unattended", "--dir", "runs/first", "--"]
CMD ["python", "train.py"]
