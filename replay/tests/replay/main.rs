//! Record and replay, on guests that need no download.

mod damage;
mod encoding;
mod exactness;
mod guests;
mod ram_copies;
mod scale;
mod tags;
