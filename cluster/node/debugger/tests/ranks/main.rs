mod control;
mod job;
mod values;
